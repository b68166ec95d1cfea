from punchlog.pipeline.cli.main import main

main()
