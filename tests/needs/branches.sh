# The real gh and git-lfs, and a browser to lay out the diff's page.
need_packages gh git-lfs chromium
