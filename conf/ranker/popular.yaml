defaults:
  - /method/popular@_here_
