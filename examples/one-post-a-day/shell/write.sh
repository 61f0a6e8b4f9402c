#!/bin/sh
# Writes each draft, and lets its card start. A real writer goes in place of the echo.
set -e
mkdir -p drafts posts
for id in $(ls drafts); do
  echo "# $id" > "posts/$id.md"
  # Exit 3 is a draft that missed its date.
  offpeak card ready blog --id "$id" || [ $? = 3 ]
  rm "drafts/$id"
done
