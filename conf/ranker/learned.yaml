defaults:
  - /method/learned@_here_
