#!/bin/sh
case $(curl -s -o /dev/null -w '%{http_code}' "$SITE/posts/$OFFPEAK_CARD_ID") in
  200) exit 0 ;;  # It is there.
  404) exit 75 ;; # It is certainly not there.
  *) exit 1 ;;    # No answer: ask again at the next slot.
esac
