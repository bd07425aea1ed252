"""From a place of deployment to the onnxruntime releases that it means."""
