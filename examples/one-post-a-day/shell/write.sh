#!/bin/sh
# Writes each draft, and lets its card start. A real writer goes in place of the echo.
set -e
mkdir -p posts
drafts=$(offpeak card list blog --state draft)
for id in $(echo "$drafts" | awk 'NR > 1 { print $2 }'); do
  echo "# $id" > "posts/$id.md"
  # Exit 3 is a draft whose date passed while it was being written.
  offpeak card ready blog --id "$id" || [ $? = 3 ]
done
