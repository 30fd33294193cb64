"""Write a checkpoint that laya-serve can load. Its answers mean nothing; its limits are real."""

import json
import sys
from pathlib import Path

import torch
from laya.common import build_model
from safetensors.torch import save_file
from transformers import AutoConfig, AutoTokenizer

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"

folder = Path(sys.argv[1])
config = {"encoder": ENCODER, "head_layers": 1, "max_len": 512, "head_max_len": 192}
torch.manual_seed(0)
weights = build_model(config).state_dict()
save_file(
    {name: value.contiguous() for name, value in weights.items()}, folder / "model.safetensors"
)
AutoConfig.from_pretrained(ENCODER).save_pretrained(folder / "encoder")
AutoTokenizer.from_pretrained(ENCODER).save_pretrained(folder / "tokenizer")
(folder / "rl_agent_config.json").write_text(json.dumps(config))
