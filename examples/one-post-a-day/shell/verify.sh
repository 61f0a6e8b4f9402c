#!/bin/sh
case $(curl -s -o /dev/null -w '%{http_code}' "$SITE/posts/$OFFPEAK_CARD_ID") in
  200) exit 0 ;;  # It is there.
  404) exit 75 ;; # It is not there, or not yet.
  *) exit 1 ;;    # No answer: ask again at the next slot.
esac
