defaults:
  - /method/ials@_here_
