# In the agent's view of the repository: commit what is left, with $2 as the message, then merge
# each further argument. $1 is the branch. A merge that conflicts is taken back.
branch=$1 message=$2
shift 2
git() { command git -c core.hooksPath=/dev/null -c commit.gpgSign=false "$@"; }
under_way() { [ -e "$(git rev-parse --git-path "$1")" ]; }

if under_way rebase-merge || under_way rebase-apply; then
    printf 'unfinished rebase\0'
    exit 0
fi
if [ "$(git symbolic-ref -q HEAD)" != "refs/heads/$branch" ]; then
    printf 'astray %s\0' "$(git branch --show-current)"
    exit 0
fi
if git diff -z --name-only --diff-filter=U | xargs -0r grep -lsE '^(<{7}|>{7}) ' -- | grep -q .; then
    printf 'unfinished merge\0'
    exit 0
fi

git add -A
if under_way MERGE_HEAD; then
    git commit -q --no-edit --cleanup=strip
elif ! git diff --cached --quiet; then
    git commit -q -m "$message"
fi
for tip; do
    git merge -q --ff --no-edit --no-overwrite-ignore -m "Merge ${tip#* } into $branch" "${tip%% *}" >&2 && continue
    under_way MERGE_HEAD || exit 1
    printf 'with %s\0' "$tip"
    git diff -z --name-only --diff-filter=U | sed -z 's/^/conflict /'
    git merge --abort
    exit 0
done
