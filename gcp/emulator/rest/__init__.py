"""What all of Google's REST services share: serving, routing, checking and paging a call."""
