"""Groups and topics. Each case has a group of its own, since a group takes few messages."""

from collections import Counter

from rig.telegram_people import context_of, each_in_a_chat, finals, reply, session_of
from rig.world import OWNER, open_world


async def test_topics(quick):
    tg = quick.tg
    mapped = tg.add_group(forum=True)
    quick.add_project("blog", chat_id=mapped)
    await quick.start()

    def titles(group):
        return [topic.title for topic in tg.topics(group)]

    async def topic_creates_reports_and_recreates(user):
        group = tg.add_group(forum=True)
        assert "Created" in (await quick.command("/topic shop @a", group, user_id=user)).text
        assert "already" in (await quick.command("/topic shop @a", group, user_id=user)).text
        await tg.user_deletes(group, tg.topics(group)[0].id)
        assert "Created" in (await quick.command("/topic shop @a", group, user_id=user)).text
        assert titles(group) == ["shop @a"]

    async def a_projects_chat_implies_it_and_a_topic_is_one_conversation(user):
        await quick.command("/topic @b", mapped, user_id=user)
        [topic] = tg.topics(mapped)
        first = await quick.turn("one", mapped, user_id=user, topic=topic.id)
        second = await quick.turn("two", mapped, user_id=OWNER, topic=topic.id)
        assert (first.topic, context_of(first), topic.title) == (topic.id, "blog @b", "blog @b")
        assert session_of(second) == session_of(first) and "In reply to" not in second.text

    async def an_unbound_topic_asks_and_directives_rebind_it(user):
        group = tg.add_group(forum=True)
        topic = await tg.user_creates_topic(group, "Ideas", user_id=user)
        asked = await quick.say("one", group, user_id=user, topic=topic)
        await quick.tap(await reply(quick, asked, group, "No project"), "blog", user_id=user)
        assert context_of(await quick.final(asked, group)) == "blog"
        await quick.turn("/shop @c two", group, user_id=user, topic=topic)
        await quick.until(lambda: titles(group) == ["shop @c"])

    async def general_is_no_topic(user):
        group = tg.add_group(forum=True)
        assert (await quick.turn("@d hello", group, user_id=user)).topic is None

    async def an_answer_for_a_deleted_topic_lands_in_general(user):
        group = tg.add_group(forum=True)
        topic = await tg.user_creates_topic(group, "shop @e", user_id=user)
        asked = await quick.say("/shop @e SLEEP 2\nthe answer", group, user_id=user, topic=topic)
        await reply(quick, asked, group)
        await tg.user_deletes(group, topic)
        [final] = await quick.until(lambda: finals(quick, group))
        assert final.topic is None and "the answer" in final.text

    async def what_is_missing_is_named(user):
        powerless, plain = tg.add_group(forum=True, admin=False), tg.add_group()
        assert "Manage topics" in (await quick.command("/topic @f", powerless, user_id=user)).text
        assert "no topics" in (await quick.command("/topic @f", plain, user_id=user)).text
        assert "/topic [project]" in (await quick.command("/topic", plain, user_id=user)).text

    await each_in_a_chat(
        quick,
        topic_creates_reports_and_recreates,
        a_projects_chat_implies_it_and_a_topic_is_one_conversation,
        an_unbound_topic_asks_and_directives_rebind_it,
        general_is_no_topic,
        an_answer_for_a_deleted_topic_lands_in_general,
        what_is_missing_is_named,
    )


async def test_triggers_admins_and_upgrades(quick):
    tg = quick.tg
    basic = tg.add_basic_group(admins=[OWNER])
    quick.add_project("blog", chat_id=basic)
    quick.config["files"] = {"max_size": 10}
    await quick.start()

    async def mentions_mode_takes_only_what_is_addressed(user):
        group = tg.add_group(forum=True, admins=[OWNER])
        topic = await tg.user_creates_topic(group, "shop @a", user_id=user)
        refused = await quick.command("/trigger mentions", group, user_id=user)
        assert "Only an administrator" in refused.text
        await quick.command("/trigger mentions", group, user_id=OWNER)
        chatter = [
            await quick.say("lunch?", group, user_id=user),
            await quick.say("lunch?", group, user_id=user, topic=topic),
            await tg.user_sends_file(group, "big.bin", bytes(99), user_id=user),
            await tg.user_sends_file(group, "a.webp", b"a", kind="sticker", user_id=user),
        ]
        await tg.user_edits(group, chatter[0], "dinner?")
        first = await quick.turn(f"@a hello @{tg.username}", group, user_id=user)
        await quick.turn("more", group, user_id=user, reply_to=first.id)
        await quick.turn("/shop @a go", group, user_id=user, topic=topic)
        assert not [found for message in chatter for found in quick.replies(message, group)]

    async def a_topics_trigger_outranks_its_chats(user):
        group = tg.add_group(forum=True, admins=[user])
        here = {"user_id": user, "topic": await tg.user_creates_topic(group, "T", user_id=user)}
        await quick.command("/trigger mentions", group, user_id=user)
        assert (
            "all (set for this topic)" in (await quick.command("/trigger all", group, **here)).text
        )
        await reply(quick, await quick.say("heard?", group, **here), group, "No project")
        cleared = await quick.command("/trigger clear", group, **here)
        assert "mentions (set for this chat)" in cleared.text

    async def a_thread_of_replies_is_no_topic_and_each_sender_has_a_conversation(user):
        group = tg.add_group()
        first = await quick.turn("@b one", group, user_id=user)
        second = await quick.turn("two", group, user_id=user, reply_to=first.id)
        assert second.thread and session_of(second) == session_of(first)
        assert session_of(await quick.turn("three", group, user_id=user)) == session_of(first)
        assert context_of(await quick.turn("four", group, user_id=OWNER)) == "shop"

    async def a_supergroup_keeps_what_the_group_had(user):
        assert "administrator" in (await quick.command("/trigger all", basic, user_id=user)).text
        await quick.command("/trigger all", basic, user_id=OWNER)
        asked = await quick.say("SLEEP 2\nunder way", basic, user_id=user)
        await reply(quick, asked, basic)
        new = await tg.user_upgrades_group(basic, user_id=OWNER)
        assert str(new) in (await quick.sees("now a supergroup", new)).text
        [first] = await quick.until(lambda: finals(quick, new))
        assert session_of(await quick.turn("more", new, user_id=user)) == session_of(first)
        assert "set for this chat" in (await quick.command("/trigger", new, user_id=user)).text
        assert "bound: blog" in (await quick.command("/ctx", new, user_id=OWNER)).text
        assert len(tg.bot_messages(new, "now a supergroup")) == 1

    await each_in_a_chat(
        quick,
        mentions_mode_takes_only_what_is_addressed,
        a_topics_trigger_outranks_its_chats,
        a_thread_of_replies_is_no_topic_and_each_sender_has_a_conversation,
        a_supergroup_keeps_what_the_group_had,
    )


async def test_topics_share_the_groups_limit_fairly(quick):
    tg = quick.tg
    group = quick.config["projects"]["shop"]["chat_id"] = tg.add_group(forum=True)
    await quick.start()
    topics = [await tg.user_creates_topic(group, name, user_id=OWNER) for name in "ab"]
    for topic, name, words in zip(topics, "ab", (6000, 200), strict=True):
        await quick.say(f"@{name} STREAM {words} 100", group, user_id=OWNER, topic=topic)
    await quick.until(lambda: len({e.topic for e in tg.log if "w1 " in f"{e.text} "}) == 2)
    seen = len(tg.log)

    def edits():
        return [event.topic for event in tg.log[seen:] if event.method == "edit"]

    await quick.until(lambda: len(edits()) >= 4)
    assert Counter(edits()[:4]) == dict.fromkeys(topics, 2)


async def test_topics_work_in_a_private_chat_that_has_them(tmp_path):
    async with open_world(tmp_path, private_topics=True) as world:
        world.use_stand_in()
        await world.start()
        await world.command("/topic shop @a")
        [topic] = world.tg.topics(OWNER)
        answer = await world.turn("hello", topic=topic.id)
        assert (answer.topic, context_of(answer)) == (topic.id, "shop @a")


async def test_in_a_busy_group_the_names_of_topics_wait_for_the_acknowledgements(quick):
    tg, group = quick.tg, quick.tg.add_group(forum=True)
    topics = [await tg.user_creates_topic(group, "new", user_id=OWNER) for _ in range(7)]
    await quick.start()
    for topic in topics:
        await quick.say(f"/shop @b{topic} SLEEP 600", group, user_id=OWNER, topic=topic)
    await quick.until(lambda: all(topic.title != "new" for topic in tg.topics(group)))
    calls = [event.method for event in tg.log if event.chat_id == group]
    before_the_last_acknowledgement = calls[: len(calls) - calls[::-1].index("send")]
    assert calls.count("send") == 7 and before_the_last_acknowledgement.count("topic") <= 3
