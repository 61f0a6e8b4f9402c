#!/bin/sh
curl -fsS --data-binary "@posts/$OFFPEAK_CARD_ID.md" "$SITE/posts/$OFFPEAK_CARD_ID"
case $? in
  0) ;;
  6 | 7) exit 75 ;; # No connection was made, so nothing was posted.
  *) exit 1 ;;      # It may have been posted.
esac
