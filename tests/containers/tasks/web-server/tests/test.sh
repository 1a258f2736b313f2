#!/bin/bash
# The server must be the agent's own process, and see the files as they are now.
echo "$$" >/tmp/fresh.txt
pidof httpd && [ "$(wget -qO- 127.0.0.1:8080/{index.html,fresh.txt})" = $'It works.\n'"$$" ] && reward=1 || reward=0
echo "{\"reward\": $reward}" >/logs/verifier/reward.json
