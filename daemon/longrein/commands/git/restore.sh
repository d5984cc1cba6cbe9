# Turn what differs between the trees $1 and $2 from the first into the second, sparing any file
# that is no longer as $1 has it. $3 and $4 are the same for the person's index.
from=$1 to=$2 from_staged=$3 to_staged=$4 spare_ignored=$5
declare -A edited merged ignored

# The second tree's side of a difference, as `update-index --index-info` takes it.
entries() {
    git diff-tree -r -z "$1" "$2" | sed -zE 'N; s/^:\w+ (\w+) \w+ (\w+) \w+\x00/\1 \2\t/'
}

# Of the files that differ between two trees, those that are not on disk as the second has them.
unlike() (
    export GIT_INDEX_FILE=/tmp/side
    rm -f /tmp/side
    entries "$1" "$2" | git update-index -z --index-info
    git update-index -q --refresh >/dev/null || :
    git diff-files -z --name-status
)

# Whether a new file can go there without replacing anything, or following a link.
vacant() {
    local parent=$1
    while [[ $parent == */* ]]; do
        parent=${parent%/*}
        if [ -L "$parent" ] || { [ -e "$parent" ] && [ ! -d "$parent" ]; }; then return 1; fi
    done
    if [ -d "$1" ] && [ ! -L "$1" ]; then find "./$1" -depth -type d -empty -delete; fi
    [ ! -e "$1" ] && [ ! -L "$1" ]
}

merge() {
    git cat-file blob "$2" >/tmp/from && git cat-file blob "$3" >/tmp/to &&
        git merge-file -q -p -- "./$1" /tmp/from /tmp/to >/tmp/merged 2>/dev/null &&
        cat /tmp/merged >"./$1"
}

export GIT_INDEX_FILE=/tmp/target
git read-tree "$to"
git diff-tree -r -z "$from" "$to" >/tmp/changes
if sed -znE 'N; s/^:\w+ \w+ \w+ (\w+) [^D]\x00.*/\1/p' /tmp/changes | tr '\0' '\n' |
    git cat-file --batch-check | grep -q ' missing$'; then
    echo "part of that checkpoint is gone from the repository" >&2
    exit 1
fi
unlike "$to" "$from" >/tmp/edited
while read -rd '' how && IFS= read -rd '' path; do edited[$path]=$how; done </tmp/edited

# A file that was ignored before a turn looks new if the turn dropped the rule. It stays.
if [ -n "$spare_ignored" ]; then
    mkdir /tmp/rules
    git ls-files -z -- ':(glob)**/.gitignore' | git checkout-index -z --prefix=/tmp/rules/ --stdin
    sed -znE 'N; s/^[^\x00]* D\x00/.\//p' /tmp/changes |
        GIT_WORK_TREE=/tmp/rules git -C /tmp/rules check-ignore -z --no-index --stdin >/tmp/ignored || :
    while IFS= read -rd '' path; do ignored[${path#./}]=1; done </tmp/ignored
fi

while read -rd '' old_mode new_mode old new how && IFS= read -rd '' path; do
    if [ "${edited[$path]:-}" = M ] && [[ $old_mode$new_mode == :100???100??? ]]; then
        if merge "$path" "$old" "$new"; then merged[$path]=1; fi
    elif [ -n "${edited[$path]:-}" ]; then
        if [ "$how${edited[$path]}" = DM ]; then printf 'kept %s\0' "$path"; fi
    elif [ "$how" = D ]; then
        [ -n "${ignored[$path]:-}" ] || printf '%s\0' "$path" >&3
    elif [ "$how" = A ]; then
        printf '%s\0' "$path" >&4
    else
        printf '%s\0' "$path" >&5
    fi
done </tmp/changes 3>/tmp/remove 4>/tmp/create 5>/tmp/write

xargs -0r rm -f -- </tmp/remove
sed -zn 's|/[^/]*$||p' /tmp/remove | sort -zur | xargs -0r rmdir -p -- 2>/dev/null || :
while IFS= read -rd '' path; do
    if vacant "$path"; then printf '%s\0' "$path"; fi
done </tmp/create >>/tmp/write
git checkout-index -z -f --stdin </tmp/write

unlike "$from" "$to" >/tmp/left
while read -rd '' how && IFS= read -rd '' path; do
    if [ -n "${merged[$path]:-}" ]; then how=merged; else how=kept; fi
    printf '%s %s\0' "$how" "$path"
done </tmp/left

printf 'head %s\0ref %s\0' "$(person rev-parse -q --verify HEAD)" "$(person symbolic-ref -q HEAD)"
staged=$(staged_tree)
if [ -n "$staged" ] && [ -n "$from_staged" ] && [ -n "$to_staged" ]; then
    declare -A restaged
    git diff-tree -r -z --name-only "$from_staged" "$staged" >/tmp/restaged
    while IFS= read -rd '' path; do restaged[$path]=1; done </tmp/restaged
    entries "$from_staged" "$to_staged" | while IFS= read -rd '' entry; do
        [ -n "${restaged[${entry#*$'\t'}]:-}" ] || printf 'index %s\0' "$entry"
    done
fi
