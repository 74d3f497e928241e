"""Opens one relative name again and again, while the folder that it starts from changes."""

import os


def show(base=None):
    for _ in range(3):
        try:
            file = os.open("name", os.O_RDONLY, dir_fd=base)
        except OSError as error:
            print(error.strerror)
        else:
            print(os.read(file, 9).decode())
            os.close(file)


def make(folder, text):
    os.mkdir(folder)
    with open(f"{folder}/name", "w") as file:
        file.write(text)


top = os.getcwd()
for name in "abc":
    make(name, name)

for name in "ab":
    os.chdir(f"{top}/{name}")
    show()
os.rename(f"{top}/b", f"{top}/moved")
make(f"{top}/b", "new b")
show()
os.unlink(f"{top}/moved/name")
os.rmdir(f"{top}/moved")
make(f"{top}/moved", "new moved")
show()

base = os.open(f"{top}/a", os.O_DIRECTORY)
show(base)
os.dup2(os.open(f"{top}/c", os.O_DIRECTORY), base)
show(base)
os.close(base)
show(base)
assert os.open(f"{top}/b", os.O_DIRECTORY) == base
show(base)
