# Real speech, and a real Whisper model in a side environment that the daemon's extra stands for.
need_packages espeak-ng opus-tools
if [ ! -e "$cache/voice/tiny/model.bin" ]; then
    mkdir -p "$cache/voice"
    python3 -m venv "$cache/voice/env"
    "$cache/voice/env/bin/pip" install -qq --no-compile 'faster-whisper>=1.1'
    # Only the conversion needs torch.
    python3 -m venv "$cache/voice/converter"
    "$cache/voice/converter/bin/pip" install -qq --no-compile torch==2.13.0 ctranslate2 transformers
    "$cache/voice/converter/bin/ct2-transformers-converter" --model openai/whisper-tiny --force \
        --output_dir "$cache/voice/tiny" --quantization int8 \
        --copy_files tokenizer.json preprocessor_config.json
    rm -rf "$cache/voice/converter"
fi
