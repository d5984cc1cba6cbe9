# Move the branch $1 from $2 to the commit $3, or with a message $4 to a squash of it, whose
# parents are among the further arguments. The branch is checked out here, or nowhere.
base=$1 was=$2 commit=$3 message=$4
shift 4
if [ "$(git rev-parse -q --verify "refs/heads/$base")" != "$was" ]; then
    printf 'moved \0'
    exit 0
fi
if [ -n "$message" ]; then
    parents=()
    for parent in $(git merge-base --independent "$@"); do parents+=(-p "$parent"); done
    commit=$(git commit-tree --no-gpg-sign "${parents[@]}" -m "$message" "$commit^{tree}")
fi
[ -z "$was" ] || git merge-base --is-ancestor "$was" "$commit"

if [ "$(git symbolic-ref -q HEAD)" = "refs/heads/$base" ]; then
    git update-index -q --refresh >/dev/null || :
    git -c "branch.$base.mergeOptions=" merge -q --ff-only --no-autostash --no-overwrite-ignore "$commit" >&2
elif git worktree list --porcelain | grep -qxF "branch refs/heads/$base" ||
    grep -qsxF "refs/heads/$base" "$COMMON"/{,worktrees/*/}rebase-*/head-name; then
    echo "$base is in use in another worktree" >&2
    exit 1
else
    git update-ref -m 'longrein: land' "refs/heads/$base" "$commit" "$was"
fi
printf 'landed %s\0' "$commit"
