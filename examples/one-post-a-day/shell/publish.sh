#!/bin/sh
url="$SITE/posts/$OFFPEAK_CARD_ID"
curl -fsS --data-binary "@posts/$OFFPEAK_CARD_ID.md" "$url"
case $? in
  0) ;;
  6 | 7) exit 75 ;; # No connection was made, so nothing was posted.
  *) exit 1 ;;      # It may have been posted.
esac
# The ledger's row has this URL, so it is this card's post and not a second one.
offpeak result --source "$url"
printf '{"published_at": "%s", "url": "%s"}\n' "$(date -u +%FT%TZ)" "$url" >> published.jsonl
