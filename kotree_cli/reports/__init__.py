"""What the pages say. `kotree_cli.pages` has what they are made of."""
