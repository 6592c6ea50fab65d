"""One module or package a method; ``logesp._dispatch`` lists them."""
