"""The dataset, the settings and main() are all in an installed package, and the script only calls its entry point."""

from _installer import install

install(
    "forecaster",
    flags="""
        import argparse
        parser = argparse.ArgumentParser()
        parser.add_argument("--horizon", type=int, default=1)
        values = None
    """,
    data="""
        from . import flags
        class Windows:
            scale = None
            def __len__(self):
                return 2
            def __getitem__(self, index):
                return self.scale(index + flags.values.horizon)
    """,
    cli="""
        from torch.utils.data import DataLoader
        from . import data, flags
        def main(arguments):
            flags.values = flags.parser.parse_args(arguments)
            loader = DataLoader(data.Windows(), batch_size=2, num_workers=1)
            for epoch in range(2):
                data.Windows.scale = staticmethod(lambda value: value * 10**epoch)
                print([batch.tolist() for batch in loader])
                flags.values.horizon += 1
    """,
)

from forecaster.cli import main

if __name__ == "__main__":
    main(["--horizon", "24"])
