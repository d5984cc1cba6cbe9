# $1 is the configured base.
configured=$1
shift
head=$(git rev-parse -q --verify HEAD || :)

# Sets `base` to its name, and `tips` to its local branch and origin's, as far as they exist and
# are not `here`, the branch that is checked out.
find_base() {
    local default ref found=
    default=$(git symbolic-ref -q --short refs/remotes/origin/HEAD || :)
    here=$(git symbolic-ref -q HEAD || :)
    tips=()
    for base in ${configured:-$default $(git --git-dir="$COMMON" branch --show-current) master main}; do
        base=${base#origin/}
        for ref in "refs/heads/$base" "refs/remotes/origin/$base"; do
            git show-ref -q --verify "$ref" || continue
            found=yes
            [ "$ref" = "$here" ] || tips+=("$ref")
        done
        [ -z "$found" ] || break
    done
}

# The last commit, or the empty tree before the first.
last() { echo "${head:-$(git hash-object -t tree /dev/null)}"; }

# Where the branch left its base.
fork_point() { git merge-base "$head" "${tips[@]}" 2>/dev/null || last; }

# From here on git writes to /tmp, and counts untracked files as new ones.
with_untracked() {
    mkdir -p /tmp/objects/info
    [ ! -e "$GIT_DIR/index" ] || cp -p "$GIT_DIR/index" /tmp/index
    export GIT_INDEX_FILE=/tmp/index GIT_OBJECT_DIRECTORY=/tmp/objects
    echo "$COMMON/objects" >/tmp/objects/info/alternates
    git add --intent-to-add --ignore-removal --ignore-errors . 2>/dev/null || :
}
