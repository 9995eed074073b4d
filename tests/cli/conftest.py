from scan_cases import scan as scan
