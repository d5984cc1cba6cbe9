# Sourced by `tests/run bench`: the peer, which needs Python 3.14, and openssl for its certificate.
need_packages openssl
if [[ ! -x $cache/takopi/bin/takopi ]]; then
    if ! peer_python=$(command -v python3.14); then
        command -v micromamba >/dev/null || {
            echo "The peer needs python3.14 on PATH, or micromamba to fetch it." >&2
            exit 1
        }
        micromamba create -q -y -p "$cache/python3.14" -c conda-forge python=3.14 >&2
        peer_python=$cache/python3.14/bin/python3.14
    fi
    "$peer_python" -m venv "$cache/takopi"
    "$cache/takopi/bin/pip" install -q takopi==0.23.4 >&2
fi
