need_packages git-lfs openssl
