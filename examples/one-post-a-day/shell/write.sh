#!/bin/sh
# Writes one draft. A real writer goes in place of the echo.
mkdir -p posts && echo "# $OFFPEAK_CARD_ID, for $OFFPEAK_CARD_DATE" > "posts/$OFFPEAK_CARD_ID.md"
