defaults:
  - /method/cooccurrence@_here_
