"""Character data by Unicode version. Runtimes differ in the version they follow, and so in their ids."""
