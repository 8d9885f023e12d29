"""The update rules. To add one, write a file that sets ``RULE`` to a `Rule`, and list it here."""

#: Each rule's name, which is its file's; and the help for a flag of that name, if it has one.
RULES = {
    "online": "",
    "minibatch": "",
    "ftrl": "follow the regularised leader",
    "coin": "coin betting, which needs no learning rate",
    "pistol": "PiSTOL, which needs none either",
    "bfgs": "L-BFGS, which takes one step for each pass",
}
