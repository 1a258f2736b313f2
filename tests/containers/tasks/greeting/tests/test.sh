#!/bin/bash
[ "$(cat /app/greeting.txt)" = hello ] && reward=1 || reward=0
echo $reward >/logs/verifier/reward.txt
