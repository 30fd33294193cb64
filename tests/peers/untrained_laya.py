"""Write a checkpoint that laya-serve can load. Its answers mean nothing; its limits are real."""

import json
import sys
from pathlib import Path

import torch
from laya.common import build_model
from safetensors.torch import save_file
from transformers import AutoConfig, AutoModel, AutoTokenizer

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"

folder = Path(sys.argv[1])
torch.manual_seed(0)
# Laya's own encoders read 8,192 positions, and this one only 512 until it is stretched.
encoder = AutoModel.from_config(AutoConfig.from_pretrained(ENCODER, max_position_embeddings=8192))
encoder.save_pretrained(folder / "encoder")
config = {
    "encoder": str(folder / "encoder"),
    "head_layers": 1,
    "max_len": 512,
    "head_max_len": 192,
}
weights = build_model(config).state_dict()
save_file(
    {name: value.contiguous() for name, value in weights.items()}, folder / "model.safetensors"
)
AutoTokenizer.from_pretrained(ENCODER).save_pretrained(folder / "tokenizer")
(folder / "rl_agent_config.json").write_text(json.dumps(config))
