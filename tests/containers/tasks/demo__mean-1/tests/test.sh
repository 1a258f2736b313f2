#!/bin/bash
of_three() { [ "$(./mean.sh 1 2 9)" = 4 ]; }
of_one() { [ "$(./mean.sh 7)" = 7 ]; }
of_three && of_one && reward=1 || reward=0
echo $reward >/logs/verifier/reward.txt
