# The real gh, and a browser to lay out the diff's page.
need_packages gh chromium
