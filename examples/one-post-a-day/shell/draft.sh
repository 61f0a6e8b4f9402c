#!/bin/sh
# Books a date for today's idea, unless the next week is full.
id="$1-$OFFPEAK_DATE"
offpeak card add blog --id "$id" --draft --within 7d
case $? in
  0) ;;
  3) echo "no room this week, so nothing is written" ;;
  *) exit 1 ;;
esac
