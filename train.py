"""python train.py fit|validate|test|predict --config configs/paper.yaml --data.corpus MANIFEST"""

from parafuse.cli.main import main

if __name__ == "__main__":
    main()
