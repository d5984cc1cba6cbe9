"""/land."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import anyio

from longrein.api.chat import Sent
from longrein.api.command import Command, Invocation
from longrein.api.errors import UserError
from longrein.api.messages import Button, Keyboard
from longrein.api.text import Rich, bold, code, count, lines, paragraphs, pre, shorten
from longrein.api.work import Context
from longrein.commands.git import checks, figures, landing, overview, remote, removal
from longrein.commands.git.landing import Survey
from longrein.commands.git.shared import (
    Card,
    aim_only,
    busy,
    button,
    context_of,
    conversation_in,
    existing,
    instruct,
    listed,
)
from longrein.commands.push import push

Show = Callable[[Rich, Keyboard], Sent]
_AWAY_S = 30  # after this the person has put the phone down, and an edit would not notify them


class Land(Command):
    """One message goes from progress to the offer, and from that to the outcome."""

    id = "land"
    description = "Check the branch and merge it"
    slow = True

    def __init__(self) -> None:
        self._preparing: dict[Context, anyio.CancelScope] = {}
        self._finishing: set[Context] = set()

    async def run(self, use: Invocation) -> None:
        context = aim_only(use, "/land [/project] [@branch]")
        await self.resume(use, "open", str(context))

    async def resume(self, use: Invocation, *args: str) -> None:
        verb, context, rest = args[0], context_of(args[1]), args[2:]
        if verb == "stop":
            if scope := self._preparing.get(context):
                scope.cancel()
            else:
                use.chat.show(*self._again(context, "Stopped. Nothing has landed."))
        elif not existing(use, context).linked:
            raise UserError(
                f"{context} is the project's own checkout, so there is no branch to land.",
                hint="Name one, as in /land @fix/login. /push sends this one to origin.",
            )
        elif context in self._preparing or context in self._finishing:
            use.chat.toast("It is being landed already.")
        elif verb == "hand":
            instruct(use, context, rest[0])
        elif verb == "merged":
            if card := await self._settled(use, context):
                use.chat.show(*card)
            else:
                use.chat.toast("It is not merged yet, or the branch has newer work.")
        elif verb in ("open", "again"):
            send = partial(use.chat.send, conversation=conversation_in(use, context))
            await self._prepare(use, context, send if verb == "open" else use.chat.show)
        else:
            self._finishing.add(context)
            try:
                await self._finish(use, context, verb, *rest)
            finally:
                self._finishing.discard(context)

    async def _prepare(self, use: Invocation, context: Context, show: Show, why: str = "") -> None:
        stop = ((button("Stop", self.id, "stop", context),),)
        stage = "waiting for its turn to end" if busy(use, context) else "bringing it up to date"
        sent = show(lines(_title(context), why, f"▸ {stage}"), stop)
        sent.live(lambda: sent.message.text)
        card, began = self._again(context, "Stopped. Nothing has landed."), anyio.current_time()
        try:
            with anyio.CancelScope() as self._preparing[context]:
                settled = None
                with suppress(UserError):  # It can be merged here even if gh cannot answer.
                    settled = await self._settled(use, context)
                card = settled or await self._offer(use, context, sent)
        except UserError as error:
            card = self._again(context, lines(str(error), error.hint))
        finally:
            del self._preparing[context]
            text, buttons = paragraphs(why, card[0]), card[1]
            if anyio.current_time() - began < _AWAY_S:
                sent.edit(text, buttons)
            else:
                use.chat.send(text, buttons, conversation=sent.conversation)
                sent.delete()
        use.jobs.background(partial(overview.refresh, use, [context]))

    async def _settled(self, use: Invocation, context: Context) -> Card | None:
        """If its pull request has been merged as it is, only the clearing up is left."""
        pull = await remote.pull_request(use, context)
        if not pull or pull.state != "MERGED" or not (await figures.measure(use, context)).spent:
            return None
        text, buttons = await removal.remove(use, context)
        return lines(f"{pull.url} is merged.", text), buttons

    async def _offer(self, use: Invocation, context: Context, sent: Sent) -> Card:
        async with use.turns.exclusive(context, "it is being checked for landing", cold=True):
            seen = await landing.survey(use, context)
            origin = await remote.has_origin(use, context)
            stale = await remote.fetch(use, context, seen.base) if origin else ""
            seen = await landing.survey(use, context)
            if seen.base == context.branch or not (seen.local or seen.remote):
                raise UserError(
                    f"There is no other branch {seen.base} to land on.",
                    hint="Set worktree_base for this project.",
                )
            if obstacle := await landing.gather(use, context, seen):
                return self._obstacle(context, obstacle)
            seen = await landing.survey(use, context, whole=True)
            loose = seen.edited + seen.untracked
            if loose or seen.behind or seen.here != context.branch:
                raise UserError(
                    "The branch does not hold all that is in its worktree and its base.",
                    hint=f"Something else may be writing there. {' '.join(loose[:5])}",
                )
            if not seen.files:
                remove = button("Remove the worktree", "branches", "remove", context)
                return lines(_title(context), f"{seen.base} has all of it already."), ((remove,),)
            if failure := await self._check(use, context, seen, sent):
                return failure
        check = use.scope.project(context.project).check
        unpushed = f"{seen.base} has {count(seen.unpushed, 'commit')} that origin lacks."
        text = paragraphs(
            lines(
                bold(f"Land {context} on {seen.base}?"),
                "✓ " + code(shorten(check, 100)) if check else "No check is set for this project.",
                stale,
                f"{unpushed} A pull request would include them." if seen.unpushed else None,
            ),
            lines(
                f"{count(len(seen.commits), 'commit')}, up to {seen.head[:7]}:",
                listed(seen.commits),
            ),
            lines(str(seen.size), listed(seen.files)),
            lines("Look for conflict markers in:", listed(seen.marked)) if seen.marked else None,
        )
        choose = partial(_choice, context, seen)
        return text, (
            (choose("Merge", "merge"), choose("Squash", "squash")),
            (choose("Pull request", "pull"),) * origin
            + (button("Diff", "diff", "open", context, "branch"),),
        )

    async def _check(
        self, use: Invocation, context: Context, seen: Survey, sent: Sent
    ) -> Card | None:
        if not (check := use.scope.project(context.project).check):
            return None

        def progress(line: str) -> None:
            sent.live(lambda: lines(_title(context), "▸ " + code(shorten(check, 100)), line))

        progress("")
        ran = await checks.run(use, context, check, progress)
        if ran.status:
            said = "✗ " + code(shorten(check, 100)) + f" (exit {ran.status})"
            prompt = f"Make the project's check pass. `{check}` exits {ran.status}, ending with:"
            text = lines(said, pre(ran.tail[-1500:]))
            return self._again(context, text, f"{prompt}\n\n{ran.tail}")
        now = await landing.survey(use, context, whole=True)
        if now.head != seen.head or now.edited:
            said = Rich("The branch changed during its check, so the check proves nothing.")
            return self._again(context, lines(said, listed(now.edited)))
        return None

    def _obstacle(self, context: Context, found: dict[str, list[str]]) -> Card:
        if "unfinished" in found:
            [what] = found["unfinished"]
            prompt = f"Finish the {what} that is under way here: resolve its conflicts and commit."
            return self._again(context, f"✗ A {what} is unfinished there.", prompt)
        tip, name = found["with"][0].split(" ", 1)
        files = found.get("conflict", [])
        prompt = (
            f"This branch conflicts with {name}. Run `git merge {tip}`, resolve the conflicts so"
            f" that the intent of both sides is kept, and commit. They are in: "
        )
        text = lines(f"✗ It conflicts with {name} in:", listed(files))
        return self._again(context, text, prompt + ", ".join(files[:50]))

    def _again(self, context: Context, text: Rich | str, prompt: str = "") -> Card:
        row = [button("Hand to the agent", self.id, "hand", context, prompt, once=True)]
        again = button("Try again", self.id, "again", context)
        return lines(_title(context), text), ((*(row if prompt else ()), again),)

    async def _finish(self, use: Invocation, context: Context, verb: str, *shown: str) -> None:
        if busy(use, context):
            raise UserError(f"A turn is under way in {context}.", hint="Land it when that ends.")
        seen = await landing.survey(use, context, whole=True)
        moved = "It has moved since it was shown, so it was checked again."
        if (seen.base, seen.local, seen.head) != shown or seen.behind:
            await self._prepare(use, context, use.chat.show, moved)
            return
        title = seen.commits[0] if seen.commits else f"Land {context.branch}"
        body = "\n".join(f"- {subject}" for subject in seen.commits[1:100])
        if verb == "pull":
            if refusal := await push(use, context, seen.head, seen.here, seen.base):
                use.chat.send(*refusal)
                return
            url = await remote.open_pull_request(use, context, seen.base, title[:250], body)
            said = "Its worktree stays until that is merged. /push updates it."
            done = button("Clear up once merged", self.id, "merged", context)
            use.chat.show(lines(bold(f"{context} has a pull request"), url, said), ((done,),))
            overview.redraw(use)
            return
        message = f"{title}\n\n{body}".strip() if verb == "squash" else ""
        if not (tip := await landing.advance(use, context, seen, message)):
            await self._prepare(use, context, use.chat.show, moved)
            return
        landed = lines(bold(f"Landed {context} on {seen.base}"), f"{tip[:7]} · {seen.size}")
        send = button(
            f"Push {seen.base}", "push", "commit", Context(context.project), tip, seen.base
        )
        buttons = ((send,),) * await remote.has_origin(use, context)
        sent = use.chat.show(landed, buttons)
        text, question = await removal.remove(use, context)
        if question:
            use.chat.send(text, question)
        else:
            sent.edit(lines(landed, text), buttons)


def _title(context: Context) -> Rich:
    return bold(f"Landing {context}")


def _choice(context: Context, seen: Survey, label: str, verb: str) -> Button:
    return button(label, Land.id, verb, context, seen.base, seen.local, seen.head)
