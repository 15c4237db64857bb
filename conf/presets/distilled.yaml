# `default`, with one network in the committee's place where it comes close enough.
shortcut: {columns: 32, understudy: {}}
