-- Every turn asks which one ended last, and must not read the others' prompts to learn it.
DROP INDEX turns_conversation;
CREATE INDEX turns_ended ON turns (conversation, ended_at, state, run);
