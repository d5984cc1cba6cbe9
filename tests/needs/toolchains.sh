# Toolchains that the sandbox's tests put under a throw-away home folder, and wheels to serve.
need_packages gcc libc6-dev
command -v rustup >/dev/null || need_packages "$(apt-cache show cargo-web >/dev/null 2>&1 && echo cargo-web || echo cargo)"
if [ ! -e "$cache/toolchains/done" ]; then
    .venv/bin/python -m pip install -qq --upgrade --target "$cache/toolchains/uv" uv
    .venv/bin/python -m pip download -qq --dest "$cache/toolchains/wheels" pytest
    touch "$cache/toolchains/done"
fi
