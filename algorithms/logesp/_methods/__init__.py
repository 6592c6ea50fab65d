"""One file or folder a method, named as the method is; ``logesp._dispatch`` lists them."""
