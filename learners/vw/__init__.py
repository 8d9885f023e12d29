"""VW's outward forms: its flags, its reports, its prediction files and its models."""
