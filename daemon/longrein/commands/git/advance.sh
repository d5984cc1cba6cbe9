# The files of the base's checkout go from its last commit to $1, unless that would touch a change,
# an untracked file or an ignored one. A filter may be the branch's own script, so this works on a
# copy of HEAD and the index, and cannot write to the repository.
for mark in index.lock MERGE_HEAD CHERRY_PICK_HEAD REVERT_HEAD; do
    [ -e "$GIT_DIR/$mark" ] || git rev-parse -q --verify $mark >/dev/null || continue
    echo "git is at work there: $mark exists" >&2
    exit 1
done
mkdir /tmp/git
git rev-parse --verify HEAD >/tmp/git/HEAD
echo "$COMMON" >/tmp/git/commondir
(cd "$GIT_DIR"; cp -p --parents index sharedindex.* config.worktree info/sparse-checkout /tmp/git 2>/dev/null || :)
export GIT_DIR=/tmp/git GIT_ALTERNATE_OBJECT_DIRECTORIES=$COMMON/objects
if [ -d "$COMMON/reftable" ]; then
    mkdir /tmp/git/reftable
    git update-ref --no-deref HEAD "$(cat /tmp/git/HEAD)"
fi
git update-index -q --refresh >/dev/null || :
merge() { git merge -q --ff-only --no-autostash --no-overwrite-ignore "$1"; }
merge "$1" 2>/dev/null && exit

# A landing that was cut short has left files that are already as they are to become.
cp -p /tmp/git/index /tmp/goal
if GIT_INDEX_FILE=/tmp/goal git read-tree -m -i HEAD "$1" 2>/dev/null; then
    GIT_INDEX_FILE=/tmp/goal git update-index -q --refresh >/dev/null || :
    git diff-tree -r -z --name-only --diff-filter=d --ignore-submodules HEAD "$1" >/tmp/written
    comm -z -23 <(sort -z /tmp/written) \
        <(GIT_INDEX_FILE=/tmp/goal git diff-files -z --name-only | sort -z) |
        git update-index -z --add --replace --info-only --stdin
fi
merge "$1"
