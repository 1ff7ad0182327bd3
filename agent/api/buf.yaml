version: v2
lint:
  use: [STANDARD]
  # The directory is named for Go's import path.
  except: [PACKAGE_DIRECTORY_MATCH]
breaking:
  use: [FILE]
