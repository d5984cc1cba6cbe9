"""The little of GitHub's GraphQL API that `gh pr list`, `create` and `view` use.

The real gh reaches it through its `http_unix_socket` setting.
"""

import json
import re
import socketserver
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler

HOST = "git.example.test"
TOKEN = "person-gh-token"


class GitHub:
    def __init__(self, world, origin):
        self.pulls, self._world, self._origin = [], world, origin

    def squash(self, pull):
        """Merge it as the site's button does, and then change the same files again."""
        self._world.sh(
            f"""clone=$(mktemp -d -p {self._world.root}); git clone -q . $clone; cd $clone
            git merge -q --squash origin/{pull["headRefName"]}; git commit -qm squashed
            for file in $(git show --format= --name-only); do echo later >$file; done
            git commit -qam later; git push -q""",
            self._origin,
        )
        pull["state"] = "MERGED"

    def answer(self, query, variables):
        if "createPullRequest" in query:
            number = len(self.pulls) + 1
            known = {"id": f"PR_{number}", "number": number, "state": "OPEN"}
            url = f"https://{HOST}/owner/shop/pull/{number}"
            self.pulls.append(variables["input"] | known | {"url": url, "isCrossRepository": False})
            return {"createPullRequest": {"pullRequest": {"id": known["id"], "url": url}}}
        for pull in self.pulls:
            pull["headRefOid"] = self._world.sh(
                f"git rev-parse {pull['headRefName']}", self._origin
            )
        if "pullRequests(" in query:
            head = variables.get("headBranch") or variables["headRefName"]
            nodes = [p for p in self.pulls if (p["headRefName"], p["state"]) == (head, "OPEN")]
            return {"repository": {"pullRequests": {"totalCount": len(nodes), "nodes": nodes}}}
        if "pullRequest(" in query:
            return {"repository": {"pullRequest": self.pulls[variables["pr_number"] - 1]}}
        repository = {"id": "R_1", "name": "shop", "owner": {"login": "owner"}}
        repository |= {"viewerPermission": "WRITE", "defaultBranchRef": {"name": "main"}}
        names = re.findall(r"(repo_\d+):", query) or ["repository"]
        return {"viewer": {"login": "owner"}} | dict.fromkeys(names, repository)


@contextmanager
def open_github(world, origin):
    """Log the person in, and give `shop` a remote that gh recognises. git pushes to `origin`."""
    github, socket = GitHub(world, origin), f"@longrein-github-{id(world)}"

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            assert TOKEN in self.headers["Authorization"]
            body = json.dumps({"data": github.answer(asked["query"], asked.get("variables"))})
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(body.encode())

        def log_message(self, *_):
            pass

    settings = world.home / ".config/gh"
    settings.mkdir(parents=True)
    (settings / "config.yml").write_text(f'http_unix_socket: "{socket}"\n')
    (settings / "hosts.yml").write_text(f"{HOST}:\n  user: owner\n  oauth_token: {TOKEN}\n")
    world.sh(f"git remote add github https://{HOST}/owner/shop.git")
    with socketserver.UnixStreamServer("\0" + socket[1:], Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield github
        finally:
            server.shutdown()
