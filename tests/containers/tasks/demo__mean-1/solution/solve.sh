#!/bin/bash
sed -i 's|echo $((sum))|echo $((sum / $#))|' /testbed/mean.sh
