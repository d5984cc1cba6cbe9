# Record the worktree. At the end of a turn, $1 is the tree that it began with.
began=${1:-}
[ ! -e "$GIT_DIR/index.lock" ] || rm "$GIT_DIR/index.lock"

# Start from the person's index, so that no unchanged file is read. Leave out the entries that
# may not hold a file's own bytes: converted, assumed unchanged, in conflict, or submodules.
seed() (
    export GIT_INDEX_FILE=/tmp/seed
    [ "$(person config --bool core.autocrlf 2>/dev/null)" = false ] || return 1
    cp -p "$real/index" /tmp/seed || return 1
    {
        person ls-files -z -- . ':(exclude,attr:!text !crlf !eol !filter !ident !working-tree-encoding)'
        git ls-files -zvs | sed -znE '/^(H 1[02])/!s/^[^\t]*\t//p'
    } | git update-index -z --force-remove --stdin || return 1
    # A second scan, but ten times quicker than the sweep where files were only touched.
    git update-index -q --index-version 4 --refresh >/dev/null || :
    cp -p /tmp/seed "$GIT_DIR/index.new" && mv "$GIT_DIR/index.new" "$GIT_DIR/index"
)

# Bring the index up to date. Unlike `git add`, this never enters a nested repository.
sweep() {
    git ls-files -zo --exclude-standard >/tmp/new &
    git diff-files -z --name-status >/tmp/changed
    wait $!
    [ -s /tmp/new ] || [ -s /tmp/changed ] || return 0
    : >"$STORE/tree"
    if grep -qz '\.gitignore$' /tmp/new /tmp/changed; then : >"$STORE/rules-changed"; fi &
    sed -zn 'N; s/^[DT]\x00//p' /tmp/changed >/tmp/gone
    [ ! -s /tmp/gone ] || git update-index -z --force-remove --stdin </tmp/gone
    { sed -zn 'N; s|^[^D]\x00|./|p' /tmp/changed; sed -z 's|^|./|' /tmp/new; } |
        xargs -0r sh -c 'find "$@" -maxdepth 0 \( -type l -o -type f -readable -size -257M \) -print0' sh |
        git update-index -z --add --remove --replace --stdin
    wait $!
}

# Copy a file of the real repository, and fail if the copy was current.
differs() {
    [ -e "$1" ] || set -- /dev/null "$2"
    ! cmp -s "$1" "$2" && cp "$1" "$2"
}

# A tracked file counts even if a rule ignores it.
list_forced() {
    person ls-files -zcis --exclude-standard | sed -zn '/^1[02][0-9]* [0-9a-f]* 0\t/p' >/tmp/forced
}

read_person() {
    printf 'head %s\0ref %s\0' "$(person rev-parse -q --verify HEAD)" "$(person symbolic-ref -q HEAD)"
    if differs "$real/index" "$STORE/index"; then rm -f "$STORE/staged"; fi
    [ ! -s "$STORE/staged" ] || return 0
    list_forced
    staged_tree >"$STORE/staged"
}

[ -e "$GIT_DIR/index" ] || seed 2>/dev/null || :
if differs "$COMMON/info/exclude" "$GIT_DIR/info/exclude"; then : >"$STORE/rules-changed"; fi
read_person &
reading=$!
sweep
wait $reading

# What has become ignored leaves only between turns, or it would look deleted by one.
if [ -z "$began" ] && [ -e "$STORE/rules-changed" ]; then
    git ls-files -zci --exclude-standard >/tmp/ignored
    if [ -s /tmp/ignored ]; then
        rm -f "$STORE/tree"
        git update-index -z --force-remove --stdin </tmp/ignored
        list_forced
    fi
    rm "$STORE/rules-changed"
fi
if [ -s /tmp/forced ]; then
    rm -f "$STORE/tree"
    git update-index -z --index-info </tmp/forced
    sweep
fi
[ -s "$STORE/tree" ] || git write-tree --missing-ok >"$STORE/tree"

tree=$(<"$STORE/tree")
printf 'tree %s\0staged %s\0' "$tree" "$(<"$STORE/staged")"
if [ -n "$began" ] && [ "$began" != "$tree" ]; then
    printf 'size %s\0' "$(git diff-tree -r -M --shortstat "$began" "$tree")"
fi
