defaults:
  - /method/ease@_here_
