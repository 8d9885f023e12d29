from learners.console import run_command
from smt.tuning.arguments import run_program

if __name__ == "__main__":
    run_command(run_program)
