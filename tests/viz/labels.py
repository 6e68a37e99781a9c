LABELS = ["x>0", "<w>", "a|b", "{k}", "a:b", '"q"', "\\N", "θ₁", "</script>", "one\ntwo", "&amp;", "]", "\\", "$data",
          "<img src=x onerror=alert(1)>", "<!--"]  # fmt: skip
