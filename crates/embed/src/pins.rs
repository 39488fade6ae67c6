//! The models that Loom names, each at one revision and with the SHA-256 of each file. A hub or a mirror
//! that serves anything else is refused.

/// English, 23 MB, under the Apache 2.0 licence.
pub const DEFAULT_MODEL: &str = "Xenova/all-MiniLM-L6-v2";
/// English, 91 MB, under the Apache 2.0 licence.
pub const RERANKER: &str = "cross-encoder/ms-marco-MiniLM-L6-v2";

pub(crate) struct Pin {
    pub(crate) model: &'static str,
    pub(crate) revision: &'static str,
    pub(crate) files: &'static [(&'static str, &'static str)],
}

pub(crate) const PINS: [Pin; 3] = [
    Pin {
        model: DEFAULT_MODEL,
        revision: "751bff37182d3f1213fa05d7196b954e230abad9",
        files: &[
            ("tokenizer.json", "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0"),
            (
                "onnx/model_quantized.onnx",
                "afdb6f1a0e45b715d0bb9b11772f032c399babd23bfc31fed1c170afc848bdb1",
            ),
        ],
    },
    Pin {
        model: RERANKER,
        revision: "233902d25c440f23af6f7d6e94d2946bac0bee0a",
        files: &[
            ("config.json", "380e02c93f431831be65d99a4e7e5f67c133985bf2e77d9d4eba46847190bacc"),
            ("tokenizer.json", "d241a60d5e8f04cc1b2b3e9ef7a4921b27bf526d9f6050ab90f9267a1f9e5c66"),
            (
                "model.safetensors",
                "821d1aa69520101d6e0737f78a042ae25b19e5cb9160701909d10434f4aeb0ae",
            ),
        ],
    },
    Pin {
        model: "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
        revision: "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
        files: &[
            ("config.json", "6300193cb75e01cf80c96decef7187dfb33094d97cc1490b7ead6ff134476e4e"),
            ("tokenizer.json", "2c3387be76557bd40970cec13153b3bbf80407865484b209e655e5e4729076b8"),
            (
                "model.safetensors",
                "eaa086f0ffee582aeb45b36e34cdd1fe2d6de2bef61f8a559a1bbc9bd955917b",
            ),
        ],
    },
];
