import ij.IJ;
import ij.ImagePlus;
import ij.measure.Calibration;
import ij.plugin.FolderOpener;
import java.io.File;

/** For each TIFF or folder: its shape and voxel size along z, y and x, its last voxel, and its unit, by ImageJ. */
public class ImageJProbe {
    public static void main(String[] paths) {
        for (String path : paths) {
            ImagePlus image = new File(path).isDirectory() ? FolderOpener.open(path) : IJ.openImage(path);
            Calibration size = image.getCalibration();
            int depth = image.getNSlices(), height = image.getHeight(), width = image.getWidth();
            double last = size.getCValue((double) image.getStack().getProcessor(depth).getf(width - 1, height - 1));
            boolean isMicron = size.getUnit().equals(IJ.micronSymbol + "m");
            System.out.println("found " + depth + " " + height + " " + width + " " + size.pixelDepth + " "
                + size.pixelHeight + " " + size.pixelWidth + " " + last + " " + (isMicron ? "um" : size.getUnit()));
        }
    }
}
