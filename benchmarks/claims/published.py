"""The papers' figures. IntCEM's are means in percent on its MNIST tasks, as printed in Tables 1 and 6.4 to 6.7."""

MODELS = {
    # No answers; 25%, 50% and all, in random order; concept balanced accuracy; Oracle Impurity Score.
    "mnist-add": {
        "intcem": (92.07, 93.78, 95.70, 99.51, 85.26, 30.97),
        "cem": (90.13, 91.66, 93.36, 96.68, 85.51, 28.25),
        "cbm": (79.25, 86.47, 88.66, 94.84, 89.73, 13.14),
        "cbm-logit": (86.09, 79.86, 80.69, 81.92, 89.21, 20.96),
        "cbm-independent": (87.66, 84.11, 85.71, 88.43, 82.29, None),
        "cbm-sequential": (83.20, 88.88, 90.87, 94.58, 82.29, None),
    },
    "mnist-add-incomplete": {
        "intcem": (89.43, 90.88, 92.07, 94.99, 87.13, 36.73),
        "cem": (86.61, 88.22, 89.13, 91.53, 86.98, 34.09),
        "cbm": (76.61, 84.68, 85.73, 91.28, 91.15, 13.28),
        "cbm-logit": (84.03, 77.59, 77.96, 79.21, 90.88, 26.12),
        "cbm-independent": (86.49, 86.06, 86.87, 89.36, 87.58, None),
        "cbm-sequential": (85.23, 87.53, 88.58, 91.54, 87.58, None),
    },
}

POLICIES = {
    # After 25% of the concepts.
    "mnist-add": {
        "learned": 94.75,
        "coop": 93.16,
        "ucp": 94.07,
        "cva": 93.14,
        "cvi": 95.14,
        "cloned-skyline": 93.20,
        "skyline": 99.93,
        "CEM, skyline": 99.05,
    },
    "mnist-add-incomplete": {
        "learned": 91.69,
        "coop": 90.09,
        "ucp": 91.03,
        "cva": 90.11,
        "cvi": 91.52,
        "cloned-skyline": 90.18,
        "skyline": 98.48,
        "CEM, skyline": 95.06,
    },
}

KNEES = {
    # Gao and Ah Chuen's Y RMSE and C RMSE, from Tables III to V. The incomplete set is "No Tibia".
    "Plain CBM, all concepts": "0.419",
    "Plain CBM": "0.497, 0.588",
    "Joint, λ = 0.005": "0.433, 0.555",
    "Joint, λ = 0.05": "0.454, 0.570",
    "Joint, λ = 0.5": "0.430, 0.533",
    "Sequential, λ = 0.005": "0.425, 0.533",
    "Sequential, λ = 0.05": "0.426, 0.540",
    "Sequential, λ = 0.5": "0.432, 0.556",
}
