need_packages jq
